"""Internal: the differential fuzzer. docs/testing.md says how it works."""
