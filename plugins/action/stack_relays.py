# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._relays.operation import Relays


class ActionModule(OperationAction):
    operation = Relays
