"""luminal-tune, which docs/tuning.md describes. Its modules are internal.

    candidates  asks the compiler for them, and makes jobs    files     jobs and results on disk
    supervisor  runs a job in a worker process                cluster   supervisors under Ray
    worker      checks and times                              database  results in SQLite
    outputs     writes files whole

Timing needs only NumPy and the runtime, so only `candidates` and `comparer` may use the compiler
or `luminal._graphs`.
"""
