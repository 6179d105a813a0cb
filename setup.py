"""Builds robokit_ros and, because colcon does not look below a package.xml, robokit_msgs with it."""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from glob import glob
from pathlib import Path

from setuptools import Distribution, find_packages, setup
from setuptools.command.develop import develop

# isort: split
from distutils.command.install_data import install_data  # setuptools' own copy, so imported after it

HERE = Path(__file__).resolve().parent
UNDER_COLCON = "COLCON" in os.environ
# Which PyPI builds of ROS the messages are compiled against; "none" leaves them out.
WHEEL_DISTRO = os.environ.get("ROBOKIT_ROS_DISTRO", "kilted")
WHEEL_VERSIONS = {
    "kilted": {"prefix": "ros-", "rclpy": "9.1.2", "common": "5.5.1", "action": "2.3.0", "ament": "2.7.3",
               "package": "0.17.2", "default": "1.7.1", "core": "0.3.1"},
    "jazzy": {"prefix": "ros-jazzy-", "rclpy": "7.1.6", "common": "5.3.6", "action": "2.0.3", "ament": "2.5.4",
              "package": "0.16.4", "default": "1.6.0", "core": "0.2.0"},
}  # fmt: skip
CMAKE_WHEELS = {  # what the generators' CMake files need and their wheels do not declare
    "kilted": ["ament-cmake-ros-core"],
    "jazzy": ["ament-cmake-ros", "ament-cmake-gmock", "ament-cmake-gtest", "ament-cmake-pytest",
              "fastrtps-cmake-module", "python-cmake-module"],
}  # fmt: skip
HAS_WHEELS = sys.platform == "linux" and platform.machine() == "x86_64"
WHEEL_MARKER = '; sys_platform == "linux" and platform_machine == "x86_64"'


def providers(package: str) -> list[Path]:
    prefixes = [Path(prefix) for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]
    return [prefix for prefix in prefixes if (prefix / "share/ament_index/resource_index/packages" / package).exists()]


# A sourced ROS has a setup.sh, and a venv of wheels has none.
HAS_SYSTEM_ROS = any((prefix / "setup.sh").exists() for prefix in providers("rosidl_default_generators"))
USES_WHEELS = not (UNDER_COLCON or HAS_SYSTEM_ROS) and HAS_WHEELS and WHEEL_DISTRO != "none"


def runtime_wheels(distro: str) -> list[str]:
    common = ("std", "geometry", "shape", "sensor", "nav", "diagnostic", "visualization")
    names = ["rclpy[fastrtps]=={rclpy}", "action-msgs=={action}", *(f"{name}-msgs=={{common}}" for name in common)]
    return [("{prefix}" + name).format(**WHEEL_VERSIONS[distro]) + WHEEL_MARKER for name in names]


def build_wheels(distro: str) -> list[str]:
    names = [
        "std-msgs=={common}",
        "geometry-msgs=={common}",
        "shape-msgs=={common}",
        "action-msgs=={action}",
        "ament-cmake=={ament}",
        "ament-cmake-include-directories=={ament}",
        "ament-package=={package}",
        "rosidl-default-generators=={default}",
        "rosidl-core-generators=={core}",
    ]
    names += CMAKE_WHEELS[distro]
    tools = ["catkin-pkg", "empy==4.2.1", "lark-parser==0.12.0", "cmake", "ninja"]
    return [("{prefix}" + name).format(**WHEEL_VERSIONS[distro]) for name in names] + tools


def install_interfaces(destination: str) -> list[str]:
    """Build robokit_msgs into the prefix `destination`, and list the files."""
    built_elsewhere = any(prefix.resolve() != Path(destination).resolve() for prefix in providers("robokit_msgs"))
    if (UNDER_COLCON and built_elsewhere) or not (UNDER_COLCON or HAS_SYSTEM_ROS or USES_WHEELS):
        return []
    environment = dict(os.environ)
    if USES_WHEELS:  # the prefix of the isolated build environment
        environment["AMENT_PREFIX_PATH"] = str(Path(importlib.util.find_spec("rosidl_adapter").origin).parents[4])
    with tempfile.TemporaryDirectory() as scratch:
        # A wheel build's cache would name a build environment that is gone by the next time.
        build = Path("robokit_msgs_build").resolve() if UNDER_COLCON and Path.cwd() != HERE else Path(scratch)
        definitions = {
            "CMAKE_BUILD_TYPE": "Release",
            "BUILD_TESTING": "OFF",
            "CMAKE_INSTALL_PREFIX": build / "stage",
            "Python3_EXECUTABLE": sys.executable,
            "CMAKE_PREFIX_PATH": environment["AMENT_PREFIX_PATH"].replace(os.pathsep, ";"),
        }
        configure = ["cmake", "-S", HERE / "robokit_msgs", "-B", build, "-Wno-dev"]
        configure += [f"-D{name}={value}" for name, value in definitions.items()]
        subprocess.check_call(configure + (["-GNinja"] if shutil.which("ninja") else []), env=environment)
        jobs = str(os.cpu_count())
        subprocess.check_call(["cmake", "--build", build, "-j", jobs, "--target", "install"], env=environment)
        files: list[str] = []
        shutil.copytree(
            build / "stage",
            destination,
            dirs_exist_ok=True,
            ignore=shutil.ignore_patterns("__pycache__", "*.egg-info", "*.c"),
            copy_function=lambda source, target: files.append(shutil.copy2(source, target)),
        )
    return files


class InstallData(install_data):
    """Runs for a wheel, an editable wheel and plain colcon."""

    def run(self) -> None:
        super().run()
        self.outfiles += install_interfaces(self.install_dir)


class Develop(develop):
    """Runs for `colcon build --symlink-install`, which points sys.prefix at the install base."""

    def run(self) -> None:
        super().run()
        if UNDER_COLCON and not getattr(self, "uninstall", False):
            install_interfaces(sys.prefix)


class WithInterfaces(Distribution):
    def has_ext_modules(self) -> bool:  # gives the wheel a platform tag
        return not UNDER_COLCON and (USES_WHEELS or HAS_SYSTEM_ROS)

    def has_data(self) -> bool:  # an editable wheel skips the data files without this
        return True


setup(
    name="robokit_ros",
    version="0.1.0",
    description="A ROS 2 solver node for pose graphs and inverse kinematics.",
    license="Apache-2.0",
    packages=find_packages(include=["robokit_ros*"]),
    package_data={"robokit_ros": ["py.typed", "ros/*.xml", "examples/*.urdf", "examples/*.yaml"]},
    python_requires=">=3.10",
    distclass=WithInterfaces,
    cmdclass={"install_data": InstallData, "develop": Develop},
    setup_requires=build_wheels(WHEEL_DISTRO) if USES_WHEELS else [],
    install_requires=[
        "numpy>=1.26",
        "scipy>=1.11",
        "numba>=0.60",
        "matplotlib",
        "click>=8",
        "tqdm",
        "lxml>=4.8",
        "trimesh>=4.6",
        "pycollada",
        "pyyaml",
    ],
    extras_require={
        "ros": runtime_wheels("kilted" if WHEEL_DISTRO == "none" else WHEEL_DISTRO),
        "torch": ["torch>=2.4"],
        # Only numba-cuda's extras bring the compiler, NVVM. It must match the CUDA that PyTorch was built for.
        "cuda": ["torch>=2.9", "numba-cuda[cu13]>=0.30"],
        "cuda12": ["torch>=2.4", "numba-cuda[cu12]>=0.30"],
        "test": ["pytest"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/robokit_ros"]),
        ("share/robokit_ros", ["package.xml"]),
        ("share/robokit_ros/launch", glob("launch/*.py")),
        ("share/robokit_ros/config", glob("config/*.yaml")),
        ("lib/robokit_ros", glob("scripts/*")),
    ],
    entry_points={
        "console_scripts": ["robokit-ros = robokit_ros.cli.main:main"],
        "robokit_ros.arrays": ["torch = robokit_ros.backends.torch.arrays:TORCH"],
        "robokit_ros.backends": [
            "numpy = robokit_ros.backends.numpy:NumpyBackend",
            "torch = robokit_ros.backends.torch.backend:TorchBackend",
        ],
    },
)
