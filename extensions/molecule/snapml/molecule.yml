---
# The real Snap ML from PyPI, on hosts that reach no index and have no libgomp.
platforms:
  - name: generated
    user: user
    vars: {stack_snapml_data: null}
  - name: first
    user: user
  - name: second
    user: user
