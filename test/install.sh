#!/usr/bin/env bash
# Installs the committed HEAD by each named route into a new environment, and runs it from outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset LD_LIBRARY_PATH _ROS_WHEELS_BOOTSTRAP_COMPLETE AMENT_PREFIX_PATH PYTHONPATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

new_environment() {
    "${1:-${PYTHON:-python3}}" -m venv venv
    PATH="$PWD/venv/bin:$PATH"
}

route_git() {
    new_environment
    pip install "robokit_ros[ros] @ git+file://localhost$checkout"
    robokit-ros demo
}

route_wheel() {
    new_environment
    pip install build
    git clone -q "$checkout" source
    python -m build source --outdir dist >build.log 2>&1 || { cat build.log; false; }  # the sdist, then its wheel
    pip install "$(echo dist/*.whl)[ros]"
    robokit-ros demo
}

route_jazzy() {
    new_environment "${OLDEST_PYTHON:-python3.10}"
    pip install 'numpy==1.26.*'
    ROBOKIT_ROS_DISTRO=jazzy pip install "robokit_ros[ros] @ git+file://localhost$checkout"
    python -c 'import numpy; assert numpy.__version__.startswith("1.26"), numpy.__version__'
    robokit-ros demo
}

route_no_ros() {
    new_environment
    ROBOKIT_ROS_DISTRO=none pip install "git+file://localhost$checkout"
    echo 'EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1' >graph.g2o
    robokit-ros graph graph.g2o
    (robokit-ros node 2>&1 || true) | grep 'rclpy is missing'
}

# The PyPI builds stand in for an installed ROS.
route_colcon() {
    new_environment
    mkdir -p src/user
    git clone -q "$checkout" src/robokit_ros
    pip install colcon-common-extensions 'setuptools<80' wheel pytest  # colcon's --symlink-install needs `develop`
    (cd src/robokit_ros && python - <<'PYTHON') >requirements.txt
from unittest import mock
import runpy
with mock.patch("setuptools.setup") as setup:
    runpy.run_path("setup.py")
given = setup.call_args.kwargs
print(*given["setup_requires"], *given["install_requires"], *given["extras_require"]["ros"], sep="\n")
PYTHON
    pip install -r requirements.txt
    cat >src/user/package.xml <<'XML'
<package format="3">
  <name>user</name> <version>1.0.0</version> <description>Uses the messages from C++.</description>
  <maintainer email="user@robokit-ros.example">user</maintainer> <license>Apache-2.0</license>
  <depend>robokit_ros</depend> <export><build_type>cmake</build_type></export>
</package>
XML
    cat >src/user/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.16)
project(user C CXX)
find_package(robokit_msgs REQUIRED)
file(WRITE ${CMAKE_BINARY_DIR}/main.cpp "#include <robokit_msgs/srv/solve_ik.hpp>\n"
     "int main() { return robokit_msgs::srv::SolveIK::Request().problem.targets.size(); }")
add_executable(user ${CMAKE_BINARY_DIR}/main.cpp)
target_link_libraries(user ${robokit_msgs_TARGETS})
install(TARGETS user)
CMAKE
    export AMENT_PREFIX_PATH="$PWD/venv" CMAKE_PREFIX_PATH="$PWD/venv"
    for flag in "" --symlink-install; do
        rm -rf build install
        colcon build --base-paths src $flag
        (
            set +u
            . install/setup.bash
            user
            robokit-ros demo
            colcon test --base-paths src --packages-select robokit_ros --return-code-on-test-failure \
                --event-handlers console_direct+
        )
    done
}

for route in "$@"; do
    echo "== $route"
    mkdir "$scratch/$route"
    (cd "$scratch/$route"; "route_$route")
done
