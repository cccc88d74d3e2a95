"""NVIDIA Warp's closest-point query, as kernels."""

import warp as wp

wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"enable_backward": False})


@wp.kernel
def unsigned(mesh: wp.uint64, points: wp.array(dtype=wp.vec3), out: wp.array(dtype=float)):
    point = points[wp.tid()]
    hit = wp.mesh_query_point_no_sign(mesh, point, 1e30)
    out[wp.tid()] = wp.length(point - wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v))


@wp.kernel
def signed(mesh: wp.uint64, points: wp.array(dtype=wp.vec3), out: wp.array(dtype=float)):
    point = points[wp.tid()]
    hit = wp.mesh_query_point_sign_normal(mesh, point, 1e30)
    out[wp.tid()] = hit.sign * wp.length(point - wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v))


closest = {False: unsigned, True: signed}
