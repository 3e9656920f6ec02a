"""Write a study's report."""

from npubench.report.pages import write_pages
from npubench.workflow.publishing import publish

publish(write_pages)
