"""Changes to a scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from robokit_ros.collision.scene import Scene
from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.lie.groups import SE3
from robokit_ros.optimizers.summary import Summary
from robokit_ros.requests.fields import rows
from robokit_ros.requests.records import Flat, Request

ADD, MOVE, REMOVE, ATTACH, DETACH = range(5)

Placer = Callable[[str, str], Array]  # from a link and a frame, the pose of that frame in the link


@dataclass
class ObjectChange:
    name: str = ""
    operation: int = ADD
    pose: Flat = ()
    shapes: Sequence[tuple[str, Sequence[Flat]]] = ()  # the kind and the source of each that was given
    link: str = ""
    touch_links: Sequence[str] = ()


@dataclass
class SceneRequest(Request):
    clear: bool = False
    objects: Sequence[ObjectChange] = field(default_factory=list)
    allow: Sequence[str] = ()
    forbid: Sequence[str] = ()
    margin: Flat = ()


class SceneReply(NamedTuple):
    names: list[str]
    summaries: Sequence[Summary] = ()


def change_scene(scene: Scene, request: SceneRequest, root: str, place: Placer) -> None:
    """`root` is the link whose frame is the scene's. After an error the scene is partly changed."""
    if request.clear:
        scene.clear()
    for change in request.objects:
        _change_object(scene, change, request.frame, root, place)
    for name, is_allowed in (("allow", True), ("forbid", False)):
        names = getattr(request, name)
        if len(names) % 2:
            raise InputError(f"{name} must hold two names for each pair, got {len(names)}")
        for first, second in zip(names[::2], names[1::2], strict=True):
            scene.allow(first, second, is_allowed)
    for margin in request.margin:
        scene.margin = float(margin)


def _change_object(scene: Scene, change: ObjectChange, frame: str, root: str, place: Placer) -> None:
    name, operation = change.name, change.operation
    if operation > DETACH:
        raise InputError(f"object {name!r}: operation {operation} is not one of the message's constants")
    if operation == REMOVE:
        return scene.remove(name)
    if operation == ADD:
        if len(change.shapes) != 1:
            raise InputError(f"object {name!r} needs one primitive, mesh or cloud, got {len(change.shapes)}")
        kind, source = change.shapes[0]
        scene.add(name, kind, [rows(source[0], "points", 3)] if kind == "points" else source)
    elif operation == MOVE and not len(change.pose):
        raise InputError(f"object {name!r}: a move needs a pose")

    item = scene.item(name)
    link = {MOVE: item.link, DETACH: ""}.get(operation, change.link)
    if link and operation != MOVE:
        scene.attach(name, link, change.touch_links)
    elif operation == ATTACH:
        raise InputError(f"object {name!r}: an attachment needs a link")
    elif operation == DETACH:
        scene.detach(name)
    if len(change.pose):
        scene.move(name, change.pose)
    elif operation != ADD:  # it stays where it is
        frame = item.link or root
    if frame:
        scene.move(name, SE3.compose(place(link or root, frame), scene.item(name).pose))
