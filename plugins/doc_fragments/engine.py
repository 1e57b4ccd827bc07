# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The option that the image modules share."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  engine:
    description: The controller's Docker or podman, by name or path.
    type: str
    default: podman
"""
