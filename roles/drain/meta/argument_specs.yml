---
argument_specs:
  main:
    short_description: Take a host out of service and wait for its jobs
    description:
      - Runs your drain hook, then waits until no job uses a GPU. It never ends a job.
      - Sets the fact C(drain_jobs) to the jobs that still run. If there are any, the host is resumed.
      - After your work, include the role again with C(tasks_from=resume). Hooks do not run in check mode.
    options:
      drain_hook:
        description:
          - A task file on the controller that stops new jobs from starting. C(slurm/drain.yml) is one for Slurm.
          - It may set C(drain_jobs) to a list of jobs that keep the host busy.
        type: str
      drain_resume_hook:
        description: A task file that lets jobs start again. C(slurm/resume.yml) is one for Slurm.
        type: str
      drain_busy:
        description: What to do on a host whose GPUs are in use.
        type: str
        choices: [wait, skip]
      drain_timeout:
        description: Seconds to wait before the host is skipped.
        type: int
