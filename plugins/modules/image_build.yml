---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: image_build
  short_description: Run one stage of building a container image
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description:
    - The tasks of role C(gpufleet.stack.image), whose variables it reads.
  options:
    stage:
      description: The stage to run. Those from V(plan) to V(cleanup), and V(prefetch), run on each image's first host.
      type: str
      required: true
      choices:
        facts: Gather the facts of the host, whose GPUs and driver the image must support.
        group: Group the hosts by image, once for all hosts, and return each image's first host in C(builders).
        plan: Plan for the base. Unless the image is C(current), start a container and schedule the operations in it.
        commit: Clean and commit the container, and start a container of the result for the checks.
        publish: Tag, push and save the image.
        cleanup: Remove the container, and an image that was not tagged.
        load: Load the image into the host's engine.
        prefetch: Add all that the image needs to the bundle.

EXAMPLES: |
  - name: Plan the image
    gpufleet.stack.image_build:
      stage: plan
