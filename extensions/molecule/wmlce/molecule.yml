---
# IBM's channel and local repository with their real layout, around real frameworks. fixtures.py adds the POWER host.
platforms:
  - name: whole
    user: user
    vars: {stack_profile: wmlce, stack_wmlce: 1.6.1}
  - name: single
    user: user
    vars: {stack_profile: wmlce, stack_tensorflow: "1.14"}
  - name: open_ce
    user: user
    vars: {stack_profile: open-ce, stack_tensorflow: "1.14", stack_python: "3.6"}
  - name: powerai
    user: sudoer
    vars:
      stack_profile: powerai
      stack_wmlce: 1.5.3
      stack_tensorflow: auto
      stack_snapml: auto
      stack_cuda: none
      stack_catalogue: "{{ lab_powerai.stack_catalogue }}"
      stack_conda: {src: "{{ lab_anaconda }}"}
      conda_condarc: "{{ lab_powerai.conda_condarc }}"
