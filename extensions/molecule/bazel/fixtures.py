"""A dist archive made from Debian's Bazel source, served at the release's own path."""

from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import file_digest
from lab.debian import fetch_source_package

# Debian's tree takes its libraries from the system, which compile.sh must be told, and names its result differently.
CREATE_DIST = r"""
dpkg-source --no-check -x *.dsc tree && cd tree && rm -rf .pc
patch -R -p1 < debian/patches/exclude_build_data.patch  # with it, Bazel does not know its version
flags='--define=distribution=debian --distinct_host_configuration=false'
flags="$flags --override_repository=com_google_protobuf=\$PWD/tools/distributions/debian/protobuf"
flags="$flags --override_repository=io_bazel_skydoc=\$PWD/mock_repos/bazel_skydoc"
for name in remote_java_tools_linux bazel_skylib rules_pkg rules_cc rules_java rules_proto platforms; do
    flags="$flags --override_repository=$name=\$PWD/mock_repos/$name"
done
opens='--add-opens=java.base/java.nio=ALL-UNNAMED --add-opens=java.base/java.lang=ALL-UNNAMED'
sed -i "/^cd /a export EXTRA_BAZEL_ARGS=\"\$EXTRA_BAZEL_ARGS $flags\"" compile.sh
sed -i "/^cd /a export BAZEL_JAVAC_OPTS=\"\$BAZEL_JAVAC_OPTS $opens\"" compile.sh
sed -i '/^cd /a export PROTOC=/usr/bin/protoc GRPC_JAVA_PLUGIN=/usr/bin/grpc_java_plugin JAVA_VERSION=17' compile.sh
echo 'cp "$BAZEL" output/bazel' >> compile.sh
mkdir ../4.2.3 && zip -qr ../4.2.3/bazel-4.2.3-dist.zip .
cd .. && rm -rf tree
"""


def prepare(fleet):
    releases = fetch_source_package("bookworm", "bazel-bootstrap", CREATE_DIST)
    dist = releases / "4.2.3/bazel-4.2.3-dist.zip"
    dist.with_suffix(".zip.sha256").write_text(f"{file_digest(dist)}  {dist.name}\n")
    fleet.set(stack_mirrors={"bazel": fleet.serve(releases).url})
