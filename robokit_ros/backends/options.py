from dataclasses import dataclass

from robokit_ros.options import Options, option


@dataclass(frozen=True)
class BackendOptions(Options):
    backend: str = option("numpy", "`numpy`, `torch`, an installed plugin, or `auto` to pick by size and hardware.")
    device: str = option("auto", "`cpu`, `cuda` or `cuda:N`. `auto` is the input's, else CUDA if the backend has it.")
    dtype: str = option("float64", "Precision. float32 is for IK on `torch`.", choices=("float64", "float32"))
    threads: int = option(0, "CPU threads per solve; 0 uses every core.", minimum=0, maximum=1024)
