---
# site.yml on an emulated POWER host, from a channel that fixtures.py builds.
platforms:
  - name: power
    arch: ppc64el
    user: user
    volumes:  # the emulator does not intercept a native micromamba, which runs if it finds its libc
      - /usr/lib64/ld-linux-x86-64.so.2:/usr/lib64/ld-linux-x86-64.so.2:ro
      - /usr/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:ro
