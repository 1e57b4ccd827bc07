---
requires_ansible: ">=2.21.0"
