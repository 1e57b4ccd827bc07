"""The files that bind a job to one generation, although it was started through the environment's public path.

Neither Python nor `conda activate` resolves a symlinked directory. The hooks have no path in them, so they do no harm
in a copy of the environment.
"""

from .._common.files import write_text
from .._environment.prefix import HOOK_NAME, Prefix

# It runs before the packages' scripts. conda then treats the generation as the active environment, and deactivates it.
_ACTIVATE = r"""# Written by gpufleet.stack. It binds this shell to the generation that is in service now.
_gpufleet_path="${CONDA_PREFIX%/*}/.${CONDA_PREFIX##*/}.gpufleet"
_gpufleet_link="$_gpufleet_path/hosts/$(uname -n 2>/dev/null || :)"
if [ -L "$_gpufleet_link" ]; then  # in a directory such as /tmp, another user may have created it
  case "$(stat -c %u "$_gpufleet_path")" in
    0 | "$(stat -c %u "$CONDA_PREFIX")") ;;
    *) _gpufleet_link="$CONDA_PREFIX" ;;
  esac
else
  _gpufleet_link="$CONDA_PREFIX"
fi
if [ -L "$_gpufleet_link" ] && _gpufleet_generation="$(cd -P "$_gpufleet_link" >/dev/null && pwd)"; then
  _gpufleet_path=":$PATH:"
  case "$_gpufleet_path" in *":$CONDA_PREFIX/bin:"*)
    _gpufleet_after="${_gpufleet_path#*":$CONDA_PREFIX/bin:"}"
    _gpufleet_path="${_gpufleet_path%%":$CONDA_PREFIX/bin:"*}:$_gpufleet_generation/bin:$_gpufleet_after"
    _gpufleet_path="${_gpufleet_path#:}"
    export PATH="${_gpufleet_path%:}"
  esac
  _gpufleet_link="$CONDA_PREFIX"
  export CONDA_PREFIX="$_gpufleet_generation"
  for _gpufleet_script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    [ -e "$_gpufleet_link/etc/conda/activate.d/${_gpufleet_script##*/}" ] || . "$_gpufleet_script"
  done
fi
unset _gpufleet_link _gpufleet_generation _gpufleet_path _gpufleet_after _gpufleet_script
"""

# For Python 2.7 and up. It is imported by the last .pth file.
_MODULE = '''"""Written by gpufleet.stack. It binds this process to the generation that is in service now."""
import os
import site
import sys


def _replace_root(path, old, new):
    return new + path[len(old):] if isinstance(path, str) and (path + "/").startswith(old + "/") else path


def _is_part_of_job(directory):
    """Tell whether a shell that activated the directory, or a process that runs from it, started this one."""
    pid, real = os.getppid(), os.path.realpath(directory) + "/"
    try:
        while pid > 1 and not os.readlink("/proc/%d/exe" % pid).startswith(real):
            with open("/proc/%d/stat" % pid, "rb") as stream:
                pid = int(stream.read().rpartition(b")")[2].split()[1])
    except EnvironmentError:
        pid = 0
    return pid > 1 or os.environ.get("CONDA_PREFIX") == directory


def _is_trusted(directory, public, root):
    """In a directory such as /tmp, another user may have created the directory of generations."""
    if public == root:
        return os.lstat(directory).st_uid in (0, os.lstat(root).st_uid)
    return not os.path.islink(directory) and os.path.samefile(directory, os.path.realpath(root) + "/..")


def _follow_host_link(root):
    """Start again in this host's generation, if the public path leads to another one."""
    if sys.prefix != root or not os.path.realpath("/proc/self/exe").startswith(os.path.realpath(root) + "/bin/python"):
        return
    with open("/proc/self/cmdline", "rb") as stream:
        args = list(map(getattr(os, "fsdecode", str), stream.read().split(b"\\0")[1:-1]))
    for public in [root] + [os.path.dirname(os.path.dirname(os.path.abspath(arg))) for arg in args[:1]]:
        directory = "%s/.%s.gpufleet" % os.path.split(public)
        link = "%s/hosts/%s" % (directory, os.uname()[1])
        if os.path.exists(link + "/bin/python") and not os.path.samefile(link, root):
            if _is_trusted(directory, public, root) and (os.path.islink(public) or not _is_part_of_job(public)):
                generation = os.path.realpath(link)
                if public != root or args[:1] and args[0].startswith(root + "/"):
                    args[0] = _replace_root(os.path.abspath(args[0]), public, generation)
                os.execv(generation + "/bin/python", [generation + "/bin/python"] + args)


def _bind(root):
    generation = os.path.realpath(root)

    def resolve(path):
        return _replace_root(path, root, generation)

    if sys.prefix == root and resolve(sys.executable) == sys.executable:  # started through another symlink
        sys.executable = root + "/bin/python"
    for name in "prefix exec_prefix base_prefix base_exec_prefix executable _base_executable _stdlib_dir".split():
        if hasattr(sys, name):
            setattr(sys, name, resolve(getattr(sys, name)))
    packages = [vars(module).get("__path__") for module in list(sys.modules.values()) if isinstance(module, type(sys))]
    for paths in [sys.path, site.PREFIXES] + packages:
        if isinstance(paths, list):
            paths[:] = map(resolve, paths)
    if "PATH" in os.environ:
        os.environ["PATH"] = ":".join(map(resolve, os.environ["PATH"].split(":")))


def _put_user_site_last(site_packages):
    """The locked packages win over those in ~/.local, which stay importable."""
    if site.USER_SITE in sys.path and site_packages in sys.path:
        start, end = sys.path.index(site.USER_SITE), sys.path.index(site_packages)
        if start < end:
            sys.path[start:] = sys.path[end:] + sys.path[start:end]


def _main():
    site_packages = os.path.dirname(os.path.abspath(__file__))
    root = os.path.dirname(os.path.dirname(os.path.dirname(site_packages)))
    _follow_host_link(root)
    _put_user_site_last(site_packages)
    if os.path.islink(root):
        _bind(root)


_main()
'''


def install_hooks(prefix: Prefix) -> None:
    write_text(prefix.path / f"etc/conda/activate.d/00-{HOOK_NAME}.sh", _ACTIVATE)
    if site_packages := prefix.find_site_packages():
        write_text(prefix.path / site_packages / f"_{HOOK_NAME}.py", _MODULE)
        write_text(prefix.path / site_packages / f"zz-{HOOK_NAME}.pth", f"import _{HOOK_NAME}\n")
