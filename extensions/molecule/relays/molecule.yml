---
# Two racks, whose relays are GPU hosts too. a1 installs nginx from Debian, and a2 already runs a site of its own.
# b1 has nginx 1.18 and Python 3.9. fixtures.py adds the store's server.
platforms:
  - {name: a1, groups: [rack_a], user: sudoer, online: true}
  - {name: a2, groups: [rack_a], packages: [nginx-light]}
  - {name: a3, groups: [rack_a], user: user}
  - {name: a4, groups: [rack_a], user: user}
  - {name: b1, groups: [rack_b], suite: bullseye, packages: [nginx-light]}
  - {name: b2, groups: [rack_b], user: user}
