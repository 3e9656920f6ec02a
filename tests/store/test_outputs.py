import os
from pathlib import Path

from npubench.store import outputs
from npubench.store.migrations.folders import upgrade


def publish(**texts):
    with outputs.draft_in(Path()) as draft:
        (draft / "tables").mkdir()
        for name, text in texts.items():
            (draft / "tables" / f"{name}.csv").write_text(text)
        outputs.publish(draft, Path("s"))
    return {path.stem: path.read_text() for path in Path("s/tables").iterdir()}


def test_only_our_own_unchanged_files_are_replaced_or_removed():
    publish(kept="1", edited="1", gone="1", gone_but_edited="1")
    for name in ("edited", "gone_but_edited", "notes"):
        Path(f"s/tables/{name}.csv").write_text("mine")
    mine = dict.fromkeys(("edited.edited", "gone_but_edited", "notes"), "mine")
    assert publish(kept="2", edited="2") == {"kept": "2", "edited": "2", **mine}
    Path("s/tables/edited.csv").write_text("mine again")
    assert publish(edited="3") == {"edited": "3", "edited.edited-2": "mine again", **mine}


def test_a_deleted_or_emptied_file_is_lost_but_an_edited_one_is_not():
    publish(a="1", empty="")
    Path("s/tables/a.csv").write_text("mine")
    assert not outputs.any_lost(Path("s"), ["tables"])
    for lose in (lambda path: path.write_text(""), Path.unlink):
        lose(Path("s/tables/a.csv"))
        assert outputs.any_lost(Path("s"), ["tables"])


def test_an_older_releases_files_are_ours_unless_they_are_newer_than_its_end():
    for name, changed_s in (("tables/old.csv", 1), (".run/closed-0", 2), ("tables/notes.csv", 3)):
        path = Path("s", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("before")
        os.utime(path, (changed_s, changed_s))
    upgrade(Path("s"))
    assert publish(new="1") == {"new": "1", "notes": "before"}


def test_a_list_of_written_files_cannot_reach_outside_its_folder():
    publish(a="1")
    Path("outside.csv").write_text("1")
    written = Path("s/.written/tables.json")
    written.write_text(written.read_text().replace("tables/a.csv", "tables/../../outside.csv"))
    publish()
    assert Path("outside.csv").exists()
