# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Send an image from the controller's engine to a host's."""

from ..module_utils._common.changes import Changes
from ..module_utils._common.protocol import Result
from ..module_utils._image.engine import content_of
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._image.action import ImageAction


class ImageLoad(ImageAction):
    module = "image_load"

    def apply(self) -> Result:
        name, changes = self.options["name"], Changes(self.context.check_mode)
        data = {"name": name, "engine": self.options["host_engine"] or self.options["engine"]}
        content = content_of(self.image(name))
        changes.record(name, self.context.call_step("inspect", data)["content"], content)
        if changes and not self.context.check_mode:
            archive = self.archive(name)
            self.context.call_step("load", data | {"archive": archive, "content": content}, [archive])
        return changes.result()


class ActionModule(OperationAction):
    operation = ImageLoad
