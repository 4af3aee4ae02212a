"""The agent tree as a synchronous state machine with no I/O.

`Tree` is what the log of records determines. `Team` runs a tree: it decides who makes a model call next.
"""
