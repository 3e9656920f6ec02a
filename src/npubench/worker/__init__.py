"""The child processes that build, check and time. They import no Snakemake, pandas or plots."""
