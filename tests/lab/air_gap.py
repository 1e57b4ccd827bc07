"""The steps of docs/how-to/air-gap.md, with a separate store on each side of the gap."""

from .playbook import run_playbook


class AirGap:
    def __init__(self, fleet):
        self._fleet, self._directory = fleet, fleet.directory
        self.bundle = fleet.directory / "fleet.tar"
        self._unreachable = {
            "ansible_host": "127.0.0.1",
            "ansible_port": 9,
            "stack_facts_dir": fleet.directory / "facts",
        }

    def save_facts(self):
        self._run_playbook("playbooks/plan.yml", stack_facts_dir=self._directory / "facts", stack_solve=False)

    def create_bundle(self, *arguments, **variables):
        """Run bundle.yml as on a connected machine, which cannot reach the hosts."""
        defaults = {"stack_saved_facts": True, "stack_bundle": self.bundle, "bundle_controller": False}
        return self._run_playbook("playbooks/bundle.yml", *arguments, **self._unreachable | defaults | variables)

    def bundle_task(self, task, *arguments, fails=False):
        """Bundle one task, as bundle.yml does a plan's."""
        keywords = {name: value for name, value in task.items() if "." not in name}
        [module] = task.keys() - keywords.keys()
        item = {
            "module": module.rpartition(".")[2],
            "options": task[module],
            "delegate_to": keywords.pop("delegate_to", None),
        }
        tasks = [
            {"ansible.builtin.include_role": {"name": "gpufleet.stack.plan"}, "vars": {"plan_from_saved_facts": True}},
            {"gpufleet.stack.stack_bundle": {"state": "fetched", "tasks": [item]}, **keywords},
            self._bundle_step(state="written", controller=False),
        ]
        return self._run_playbook(tasks, *arguments, fails=fails, **self._unreachable)

    def run_offline(self, *arguments, playbook="site.yml", store="inside", **variables):
        """Run `playbook` from the bundle, with a store that starts empty."""
        offline = {"stack_offline": True, "stack_bundle": self.bundle, "stack_store": self._directory / store}
        return self._run_playbook(playbook, *arguments, **offline | variables)

    def run_task_offline(self, task, *arguments):
        return self.run_offline(*arguments, playbook=[self._bundle_step(), task])

    def _bundle_step(self, **options):
        return {"gpufleet.stack.stack_bundle": {"path": self.bundle, **options}, "run_once": True}

    def _run_playbook(self, playbook, *arguments, fails=False, **variables):
        return run_playbook(playbook, *arguments, inventory=self._fleet.inventory, vars=variables, fails=fails)
