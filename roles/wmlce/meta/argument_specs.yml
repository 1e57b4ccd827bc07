---
argument_specs:
  main:
    short_description: Install and verify IBM's Watson Machine Learning Community Edition
    description:
      - The profile C(wmlce) as a role for your own playbook. Other C(stack_) variables apply as under site.yml.
      - "It needs C(stack_accept_licenses: [ibm, anaconda])."
    options:
      wmlce_release:
        description: A release from V(1.6.0) to V(1.7.0), or V(auto) for the newest that has the frameworks' versions.
        type: str
        default: auto
      wmlce_frameworks:
        description:
          - Maps C(tensorflow) and C(pytorch) to a version or V(auto), and C(caffe) and C(snapml) to V(auto).
          - If it is empty, all of C(powerai) is installed.
        type: dict
        default: {}
