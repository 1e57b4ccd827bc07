---
clone_target: ""
clone_verify: []
