"""`ImageBuilder`: start a container of an image's base, plan for it, and commit it."""

from collections.abc import Mapping
from typing import Any

from ...module_utils._common.errors import FetchError
from ...module_utils._facts.gather import gather_facts
from ...module_utils._image.engine import ContainerEngine, Image
from .._ansible.context import TaskContext
from .._ansible.options import to_builtin
from .._ansible.private_python import find_python
from .._conda.operation import CondaEnv
from .._executor.graph import GraphBuilder
from .._executor.planning import get_facts_overlay, read_plan_variables
from .._os_packages.state import get_state_path, save_package_state
from .._store.namespaces import Namespace
from . import cleanup, containers, labels
from .contents import ENTRYPOINT, find_credentials, reject_credentials
from .distribution import store_image
from .planning import plan_image, remove_hardware
from .state import ImageState

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}  # the others have one name


def read_image_options(context: TaskContext) -> dict[str, Any]:
    """Return the variables of the role image, without their prefix."""
    profile = str(context.get_variable("stack_profile", "base")).lower()
    default_name = f"localhost/gpufleet/{profile}:{context.facts['machine']}"
    return GraphBuilder(context, {}).read_role_variables("image", {"name": default_name})


class ImageBuilder:
    """`context` is the inventory host's. A parameter named `container` is the context of the image's container."""

    def __init__(self, context: TaskContext) -> None:
        self.context, self.options = context, read_image_options(context)
        self.engine = ContainerEngine(self.options["engine"])
        self.state = ImageState.load(self.options["name"])
        machine = self.state.hardware["machine"]
        self._architecture = _ARCHITECTURES.get(machine, machine)

    def find_base(self) -> Image | None:
        base = self.engine.find_image(self.options["base"])
        return base if base and base["Architecture"] == self._architecture else None

    def pull_base(self) -> Image:
        name, store = self.options["base"], self.context.store
        if not self.context.settings.offline:
            platform = f"--platform=linux/{self._architecture}"
            self.engine.run("pull", "--quiet", platform, "--", name, error_summary=f"Cannot pull {name}")
        elif archive := store.get_value(Namespace.BASE_IMAGES, [name, self._architecture]):
            self.engine.run("load", "--input", store.path(archive), error_summary=f"Cannot load {name}")
        else:
            next_step = f"Create the bundle with bundle_images, or load that image into {self.engine.executable}."
            raise FetchError(f"Cannot pull image_base={name}", "stack_offline is set", next_step)
        return self.engine.get_image(name)

    def store_base(self) -> None:
        """Put the base into the store, where `pull_base` finds it offline."""
        name, store = self.options["base"], self.context.store
        store.put_value(Namespace.BASE_IMAGES, [name, self._architecture], store_image(store, self.engine, name))

    def load_base_facts(self, base: Image) -> TaskContext | None:
        """Return a context with the stored facts of `base`, if there are any. It has no running container."""
        stored = self.context.store.get_value(Namespace.BASE_IMAGE_FACTS, [base["Id"], self.options["run_options"]])
        return self._enter_container(facts=stored["facts"]) if stored else None

    def start_base(self, base: Image) -> TaskContext:
        """Start a container of `base`, and store its facts."""
        interpreter = self.start_container(base, use_gpus=False)
        container = self._enter_container(interpreter)
        facts = remove_hardware(to_builtin(container.call(gather_facts, None)))
        key = [base["Id"], self.options["run_options"]]
        self.context.store.put_value(Namespace.BASE_IMAGE_FACTS, key, {"facts": facts})
        if path := get_state_path(container):  # for a bundle
            save_package_state(container, get_facts_overlay(container).get_write_path(path))
        return self._enter_container(interpreter, facts)

    def start_candidate(self, facts: Mapping[str, Any]) -> TaskContext:
        image = self.engine.get_image(str(self.state.candidate_id))
        return self._enter_container(self.start_container(image, self.options["verify_on_gpus"]), facts)

    def start_container(self, image: Image, use_gpus: bool) -> str:
        """Replace the container with one of `image`, and return its Python. It is temporary, so check mode does too."""
        name = containers.get_container_name(self.state.name)
        self.state.container_id = containers.start_container(
            self.engine, name, image, self.options["run_options"], use_gpus
        )
        self.state.save()
        container = self._enter_container().derive(check_mode=False)
        container.is_dry_run = self.context.is_dry_run
        python = find_python(container)
        return python if isinstance(python, str) else python.install(python.home)

    def build_plan(self, container: TaskContext) -> dict[str, Any]:
        variables = read_plan_variables(container, {})
        plan = plan_image(variables, container.facts, self.state.hardware, self.options["verify_on_gpus"])
        for env in plan["envs"]:
            reject_credentials(CondaEnv(container, env).request.variables or {})
        self.state.role_variables = labels.read_role_variables(container, plan)
        return plan

    def compute_labels(self, container: TaskContext, plan: Mapping[str, Any], base: Image) -> dict[str, str]:
        return labels.compute_labels(container, plan, self.state.role_variables, container.facts, base)

    def commit_container(self, container: TaskContext, plan: Mapping[str, Any]) -> None:
        """Commit the container as the untagged candidate."""
        base, container_id = self.engine.get_image(self.state.base_id), str(self.state.container_id)
        path = cleanup.write_entrypoint(container, plan["activate"], base["Config"].get("Entrypoint") or ())
        secrets = find_credentials([container.get_variable("stack_mirrors"), plan, self.state.role_variables])
        cleanup.clean_container(container, containers.list_changes(self.engine, container_id), plan, secrets)
        new_labels = self.compute_labels(container, plan, base)
        self.state.candidate_id = containers.commit_container(
            self.engine, container_id, base, ENTRYPOINT, path, new_labels
        )
        self.state.save()

    def remove_container(self) -> None:
        """Remove the container, and a candidate that was not tagged."""
        if self.state.container_id:
            containers.remove_container(self.engine, containers.get_container_name(self.state.name))
        candidate = self.state.candidate_id and self.engine.find_image(self.state.candidate_id)
        if candidate and not candidate.get("RepoTags"):
            self.engine.run("rmi", candidate["Id"], error_summary="Cannot remove the unverified image")

    def _enter_container(self, interpreter: str = "auto", facts: Mapping[str, Any] | None = None) -> TaskContext:
        variables = {
            "gpufleet_engine": self.engine.executable,
            "gpufleet_container": self.state.container_id or "",
            "ansible_become": False,
            "ansible_pipelining": True,
            "ansible_python_interpreter": interpreter,
            "ansible_remote_tmp": "/root/.ansible/tmp",
            "ansible_facts": {"gpu": facts} if facts else {},
            "stack_root": self.options["root"],
            "stack_cache_dir": "/var/cache/gpufleet",
            "stack_reboot_required": False,
        }
        return self.context.enter_container({"image_name": self.state.name, "variables": variables})
