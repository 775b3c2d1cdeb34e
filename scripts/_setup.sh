# Sourced by the other scripts, from the repository's root. Everything goes under .venvs/ and .tools/.

fail() { echo "$*" >&2; exit 1; }

# Prints the path of a Python of one of these versions, fetching the first if none is installed.
find_python() {
  local version candidate
  for version in "$@"; do
    for candidate in python3 "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python \
      "$PWD/.tools/python$version/bin/python"; do
      "$candidate" -c "import sys, ensurepip; assert sys.version.startswith('$version.'); print(sys.executable)" \
        2>/dev/null && return
    done
  done
  echo "Fetching Python $1." >&2
  local uv
  uv=$(command -v uv) || {
    uv=.tools/uv/bin/uv
    [ -x $uv ] || { python3 -m venv .tools/uv && .tools/uv/bin/pip install -q uv; } >&2 || true
  }
  export UV_PYTHON_INSTALL_DIR=$PWD/.tools/pythons
  if "$uv" python install --no-bin "$1" >&2; then
    "$uv" python find --managed-python "$1"
  elif micromamba create -q -y -p "$PWD/.tools/python$1" -c conda-forge "python=$1" >&2; then
    echo "$PWD/.tools/python$1/bin/python"
  else
    fail "No Python $1 could be found or fetched. Install it with its venv module (Debian: apt install python$1-venv; pyenv: pyenv install $1), or install uv, and run this again."
  fi
}

# make_venv NAME "PYTHON VERSIONS" PIP-ARGUMENTS...; does nothing when it is up to date.
make_venv() {
  local venv=.venvs/$1 versions=$2 python stamp
  shift 2
  stamp=$(echo "$PWD $*" | cat - setup.cfg setup.py exporter/mxnet_exporter/job/c/* | cksum)
  [ "$(cat "$venv/stamp" 2>/dev/null)" = "$stamp" ] && return
  # shellcheck disable=SC2086
  python=$(find_python $versions) || exit 1
  echo "Setting up $venv (once)." >&2
  "$python" -m venv --clear "$venv" || exit 1
  [[ $versions != 3.[67] ]] || "$venv/bin/python" -m pip install -q "pip==21.3.1"  # its own knows no manylinux2014
  "$venv/bin/python" -m pip install -q --disable-pip-version-check "$@" || exit 1
  echo "$stamp" > "$venv/stamp"
}

# need_debian PACKAGE...: installs those that are missing, or says how to.
need_debian() {
  command -v dpkg-query >/dev/null || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  echo "Installing with apt: ${missing[*]}" >&2
  { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  } >/dev/null || echo "That failed. As root, run: apt-get install ${missing[*]}" >&2
}
