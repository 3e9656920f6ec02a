"""Files that are copied into a winner's folder. They import only numpy and the runtime.

In them, winner.py replaces each part from `# <name>` to `# </name>`, and the value of each
constant that has a type annotation.
"""
