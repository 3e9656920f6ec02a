"""Plan without downloading anything, for a dry run and whatever else only looks at a study."""

import contextlib

from npubench.config.document import Document
from npubench.config.schema import parse_config
from npubench.execution.launcher import Launcher
from npubench.paths import HUB_PREFIX
from npubench.planning import checkpoints, hub, sources
from npubench.planning.plan import Plan
from npubench.planning.planner import make_plan, study_name
from npubench.store.store import Store


def plan_offline(document: Document, store: Store, launcher: Launcher, cluster: str = "") -> Plan:
    """A cell's keys hash its files. So if any is missing, the plan has `downloads` and no cells."""
    with hub.from_cache_only() as missing:
        with contextlib.suppress(hub.NotCachedError):
            return make_plan(document, store, launcher, cluster)
        config = parse_config(document)
        # Planning stopped at the first.
        for sweep in config.sweeps:
            for text in (*(sweep.model or ()), *(sweep.llm or ()), sweep.reference or ""):
                with contextlib.suppress(hub.NotCachedError):
                    if text.startswith(HUB_PREFIX):
                        (checkpoints.find if sweep.llm else sources.find_models)(text, None)
    return Plan(
        name=study_name(document),
        config=config.model_dump(exclude_none=True),
        machine={},
        versions={},
        cells=[],
        downloads=list(dict.fromkeys(missing)),
    )
