---
plan_overrides: {}
plan_from_saved_facts: false
