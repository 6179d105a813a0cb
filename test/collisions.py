"""Scenes for real robots, and coal as the judge of what is free."""

import functools
from xml.etree import ElementTree

import coal
import numpy as np
import pinocchio as pin

from robokit_ros import SE3, IKSolver, Robot, Scene
from test.robots import URDFS, sample_positions

DATA = next(folder for folder in URDFS[0].parents if folder.name == "robots")
_OPEN = {"panda_finger_joint1": 0.04}
ROBOTS = {  # URDF, SRDF, base, tips, joints off the chains, size of the scene
    "panda": ("panda.urdf", "panda_description/srdf/panda.srdf", "panda_link0", ["panda_hand_tcp"], _OPEN, 1.0),
    "ur5": ("ur5_robot.urdf", "ur_description/srdf/ur5.srdf", "world", ["tool0"], {}, 1.0),
    "ur10": ("ur10_robot.urdf", "ur_description/srdf/ur5.srdf", "world", ["tool0"], {}, 1.5),
    "talos": ("talos_reduced.urdf", "talos_data/srdf/talos.srdf", "base_link",
              ["gripper_left_base_link", "gripper_right_base_link"], "half_sitting", 1.0),
}  # fmt: skip
SHELF = {  # centre and sides
    "table": ((0.2, 0, -0.025), (2, 2, 0.04)),
    "back": ((0.81, 0, 0.43), (0.02, 0.84, 0.86)),
    **{f"side {y}": ((0.65, y, 0.43), (0.3, 0.02, 0.86)) for y in (-0.41, 0.41)},
    **{f"board {z}": ((0.65, 0, z), (0.3, 0.8, 0.02)) for z in (0.25, 0.55, 0.85)},
    "divider": ((0.65, 0, 0.4), (0.3, 0.02, 0.28)),
    "carton": ((0.62, 0.22, 0.33), (0.06, 0.06, 0.14)),
    "tin": ((0.66, -0.2, 0.32), (0.06, 0.06, 0.12)),
    "bottle": ((0.6, -0.1, 0.64), (0.06, 0.06, 0.16)),
    "crate": ((0.35, 0.45, 0.095), (0.2, 0.2, 0.2)),
}
_NEAREST_X = {"shelf": 0.4, "tight": 0.4, "deep": 0.65}


def urdf_of(name):
    return next(path for path in URDFS if path.name == ROBOTS[name][0])


@functools.cache
def robot_of(name):
    return Robot.load(urdf_of(name), DATA / ROBOTS[name][1])


def shelf(scale=1.0):
    scene = Scene()
    for name, (centre, sides) in SHELF.items():
        scene.add_box(name, scale * np.array(sides), [*scale * np.array(centre), 0, 0, 0, 1])
    return scene


def cluttered(name):
    """The shelf with one of every kind of object, and a part in the hand."""
    scene, random = shelf(ROBOTS[name][5]), np.random.default_rng(0)
    turns = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ring = [(0.2 + 0.05 * np.cos(b)) * np.array([np.cos(a), np.sin(a), 0]) + [0, 0, 0.05 * np.sin(b)]
            for a in turns for b in turns]  # fmt: skip
    grid = np.arange(144).reshape(12, 12)
    a, b, c, d = (np.roll(grid, shift, (0, 1)).ravel() for shift in ((0, 0), (1, 0), (1, 1), (0, 1)))
    scene.add_mesh("ring", (ring, np.hstack([(a, b, c), (a, c, d)]).T), SE3.exp([-0.5, 0.2, 0.5, 0.5, 1, 0]))
    scene.add_cylinder("post", 0.04, 0.6, SE3.exp([0, -0.5, 0.4, 0.2, 0.1, 0]))
    scene.add_sphere("ball", 0.08, SE3.exp([-0.3, -0.3, 0.8, 0, 0, 0]))
    scene.add_points("dust", random.normal(0, 0.07, (40, 3)), SE3.exp([0, 0.5, 0.7, 1, 0, 0]))
    scene.add_cylinder("part", 0.01, 0.1, [0, 0, 0.08, 0, 0, 0, 1])
    scene.attach("part", ROBOTS[name][3][0])
    return scene


def solver_in(name, scene=None, **keywords):
    _, _, base, tips, held, _ = ROBOTS[name]
    robot = robot_of(name)
    if isinstance(held, str):
        on_chains = IKSolver(robot, base, tips).joint_names
        held = {j: value for j, value in robot.state(held).items() if robot.has_joint(j) and j not in on_chains}
        held = {joint: value for joint, value in held.items() if robot.joint(joint).kind != "fixed"}
    return IKSolver(robot, base, tips, scene=scene, locked=held, **keywords), held


def _coal_shapes(item):
    if item.kind == "points":
        return [(coal.Sphere(1e-9), SE3.compose(item.pose, [*point, 0, 0, 0, 1])) for point in item.source[0]]
    if item.kind == "mesh":
        mesh, (vertices, faces) = coal.BVHModelOBBRSS(), item.source
        mesh.beginModel(len(faces), len(vertices))
        mesh.addVertices(vertices)
        mesh.addTriangles(faces)
        mesh.endModel()
        return [(mesh, item.pose)]
    return [
        ({"box": coal.Box, "sphere": coal.Sphere, "cylinder": coal.Cylinder}[item.kind](*item.source[0]), item.pose)
    ]


class CoalJudge:
    """coal takes a mesh for a surface, so one point of each shape is also tested for lying inside each mesh."""

    def __init__(self, name, scene=None):
        (self.ik, held), path = solver_in(name, scene), str(urdf_of(name))
        whole = pin.buildModelFromUrdf(path)
        shapes = pin.buildGeomFromUrdf(whole, path, pin.COLLISION, package_dirs=[str(DATA.parents[1])])
        names, rest = [whole.frames[shape.parentFrame].name for shape in shapes.geometryObjects], pin.neutral(whole)
        still = [index for index, joint in enumerate(whole.names) if index and joint not in self.ik.joint_names]
        for index in still:
            joint = self.ik.robot.joint(whole.names[index])
            rest[whole.idx_qs[index]] = held.get(joint.mimic.joint if joint.mimic else joint.name, 0.0)
        self.model, self.shapes = pin.buildReducedModel(whole, shapes, still, rest)
        self._order = [self.ik.joint_names.index(joint) for joint in list(self.model.names)[1:]]
        for own in scene.names if scene else ():
            item = scene.item(own)
            frame = self.model.frames[self.model.getFrameId(item.link or "universe")]
            for shape, pose in _coal_shapes(item):
                placement = frame.placement * pin.XYZQUATToSE3(pose)
                self.shapes.addGeometryObject(pin.GeometryObject(own, frame.parentJoint, 0, placement, shape))
                names.append(own)
        disabled = ElementTree.parse(DATA / ROBOTS[name][1]).iter("disable_collisions")
        skipped = [{pair.get("link1"), pair.get("link2")} for pair in disabled]
        self.joints = [shape.parentJoint for shape in self.shapes.geometryObjects]
        self.names, self.pairs = names, []
        for a, b in zip(*np.triu_indices(len(names), 1), strict=True):
            if self.joints[a] != self.joints[b] and {names[a], names[b]} not in skipped:
                self.pairs.append((a, b))
                self.shapes.addCollisionPair(pin.CollisionPair(int(a), int(b)))
        self.data, self.placed = self.model.createData(), pin.GeometryData(self.shapes)
        for request in self.placed.collisionRequests:
            request.enable_contact, request.distance_upper_bound = False, 0.0
        self._manager = pin.BroadPhaseManager_DynamicAABBTreeCollisionManager(self.model, self.shapes, self.placed)
        self._prepare_nesting()

    def _prepare_nesting(self):
        self._points, self._meshes = np.zeros((len(self.names), 3)), {}
        for index, shape in enumerate(self.shapes.geometryObjects):
            self._points[index] = shape.placement.translation
            if isinstance(mesh := shape.geometry, coal.BVHModelBase):
                vertices = mesh.vertices() @ shape.placement.rotation.T + shape.placement.translation
                faces = [[mesh.tri_indices(face)[corner] for corner in range(3)] for face in range(mesh.num_tris)]
                self._points[index], self._meshes[index] = vertices[0], vertices[faces]
        nestable = [pair for a, b in self.pairs for pair in ((a, b), (b, a)) if pair[1] in self._meshes]
        self._inner, self._outer = np.transpose(nestable)
        self._low, self._high = (np.array([f(self._meshes[m], (0, 1)) for m in self._outer]) for f in (np.min, np.max))

    def touches(self, positions):
        """By coal's broad phase, as a pipeline would call it."""
        return pin.computeCollisions(self.model, self.data, self._manager, positions[self._order], True)

    def collides(self, positions):
        if self.touches(positions):
            return True
        frames = np.array([frame.homogeneous for frame in self.data.oMi])[self.joints]
        points = np.einsum("kij,kj->ki", frames[:, :3, :3], self._points) + frames[:, :3, 3]
        points = np.einsum("kji,kj->ki", frames[self._outer, :3, :3], points[self._inner] - frames[self._outer, :3, 3])
        for pair in np.flatnonzero(((self._low < points) & (points < self._high)).all(1)):
            rays = self._meshes[self._outer[pair]] - points[pair]
            rays /= np.linalg.norm(rays, axis=2, keepdims=True)
            if abs(np.arctan2(np.linalg.det(rays), 1 + (rays * np.roll(rays, 1, 1)).sum((1, 2))).sum()) > np.pi:
                return True
        return False

    def free(self, rows):
        return ~np.array([self.collides(row) for row in rows], bool)

    def clearance(self, positions, pairs=None):
        pin.updateGeometryPlacements(self.model, self.data, self.shapes, self.placed, positions[self._order])
        pairs = range(len(self.pairs)) if pairs is None else pairs
        return min(pin.computeDistance(self.shapes, self.placed, pair).min_distance for pair in pairs)


@functools.cache
def problem_set(name, kind, count, seed=0):
    """A judge, and the tip poses of free configurations: anywhere for "self", and else in a part of the shelf."""
    scale = ROBOTS[name][5]
    judge, found = CoalJudge(name, None if kind == "self" else shelf(scale)), []
    last = max(judge.joints)
    with_tool = [k for k, (a, b) in enumerate(judge.pairs) if judge.joints[a] == last and judge.names[b] in SHELF]
    for draw in range(10**6):
        rows = sample_positions(judge.ik, 10_000, (seed, draw))
        tips = judge.ik.forward(rows)[:, 0, :3] / scale
        if kind != "self":
            rows = rows[((tips >= [_NEAREST_X[kind], -0.4, 0]) & (tips <= [0.8, 0.4, 0.84])).all(1)]
        for row in rows:
            if not judge.collides(row) and (kind != "tight" or 1e-3 <= judge.clearance(row, with_tool) <= 1e-2):
                found.append(row)
            if len(found) == count:
                return judge, judge.ik.forward(found)
