"""Write a study's summary, tables, profiles and manifest."""

from npubench.report.files import write_tables
from npubench.workflow.publishing import publish

publish(write_tables)
