"""Changes to a scene, and sensors' clouds, as messages."""

from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose
from robokit_msgs.msg import SceneObject, SceneUpdate, SceneUpdateResult
from sensor_msgs.msg import PointCloud2, PointField
from shape_msgs.msg import Mesh, MeshTriangle, SolidPrimitive

from robokit_ros.collision.scene import Item, Scene
from robokit_ros.errors import InputError
from robokit_ros.lanes.jit import Array
from robokit_ros.requests.records import Outcome, copied
from robokit_ros.requests.scene import ObjectChange, SceneReply, SceneRequest
from robokit_ros.ros.convert.common import Codec, fill_pose, flat, nanoseconds, pose_array, with_outcome

_TYPES = {"box": SolidPrimitive.BOX, "sphere": SolidPrimitive.SPHERE, "cylinder": SolidPrimitive.CYLINDER}
_KINDS = {number: kind for kind, number in _TYPES.items()}
_FLOATS = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}


def _in_other_order(kind: str, sizes: Any) -> list[float]:
    """A message has a cylinder's height before its radius."""
    return [*map(float, sizes)][:: -1 if kind == "cylinder" else 1]


def _decode_object(message: SceneObject) -> ObjectChange:
    shapes: list[tuple[str, Any]] = [("points", [message.points])] * (len(message.points) > 0)
    for primitive in message.primitive:
        kind = _KINDS.get(primitive.type, f"primitive of type {primitive.type}")
        shapes.append((kind, [_in_other_order(kind, primitive.dimensions)]))
    for mesh in message.mesh:
        vertices = [(vertex.x, vertex.y, vertex.z) for vertex in mesh.vertices]
        shapes.append(("mesh", [vertices, [triangle.vertex_indices for triangle in mesh.triangles]]))
    pose = pose_array(message.pose[0].position, message.pose[0].orientation) if message.pose else ()
    return copied(ObjectChange, message, pose=pose, shapes=shapes)


def _decode(message: SceneUpdate) -> SceneRequest:
    header, objects = message.header, [*map(_decode_object, message.objects)]
    return copied(SceneRequest, message, objects=objects, frame=header.frame_id, stamp=nanoseconds(header.stamp))


def _encode(reply: SceneReply | None, outcome: Outcome, request: SceneUpdate) -> SceneUpdateResult:
    return with_outcome(SceneUpdateResult(names=reply.names if reply else []), outcome, request)


SCENE_CODEC = Codec(_decode, _encode)


def scene_message(scene: Scene) -> SceneUpdate:
    """An update that makes the node's scene the same as this one."""
    snapshot = scene.snapshot()
    update = SceneUpdate(
        clear=True, objects=[_object_message(*entry) for entry in snapshot.items.items() if entry[1].tree]
    )
    update.allow = [name for pair in snapshot.arrangement.allowed if len(pair) == 2 for name in pair]
    update.margin = [scene.margin]
    return update


def _object_message(name: str, item: Item) -> SceneObject:
    message = SceneObject(name=name, pose=[Pose()], link=item.link, touch_links=list(item.touch_links))
    fill_pose(message.pose[0].position, message.pose[0].orientation, item.pose.tolist())
    if item.kind == "points":
        message.points = flat(item.source[0])
    elif item.kind == "mesh":
        vertices, faces = (table.tolist() for table in item.source)
        points = [Point(x=x, y=y, z=z) for x, y, z in vertices]
        message.mesh = [Mesh(vertices=points, triangles=[MeshTriangle(vertex_indices=face) for face in faces])]
    else:
        sizes = _in_other_order(item.kind, item.source[0])
        message.primitive = [SolidPrimitive(type=_TYPES[item.kind], dimensions=sizes)]
    return message


def cloud_points(message: PointCloud2) -> Array:
    fields, order = {field.name: field for field in message.fields}, ">" if message.is_bigendian else "<"
    if not message.width * message.height:
        return np.zeros((0, 3))
    if not all(name in fields and fields[name].datatype in _FLOATS for name in "xyz"):
        raise InputError("the cloud needs the fields x, y and z as FLOAT32 or FLOAT64")
    shape, strides = (message.height, message.width), (message.row_step, message.point_step)
    try:
        axes = [
            np.ndarray(shape, order + _FLOATS[fields[name].datatype], message.data, fields[name].offset, strides)
            for name in "xyz"
        ]
    except (TypeError, ValueError):
        raise InputError("the cloud's data is shorter than its size and steps say") from None
    if message.point_step < 12 or (message.height > 1 and message.row_step < message.width * message.point_step):
        raise InputError("the cloud's points or rows overlap")
    return np.stack(axes, -1).reshape(-1, 3)
