---
# Debian's real driver, compiled by DKMS for Debian's own kernel. The module is never loaded.
platforms: []
