---
wmlce_release: auto
wmlce_frameworks: {}
