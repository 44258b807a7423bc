"""Compute and render passes with wgpu: tickscope run --view examples/gpu_wgpu.py"""

import wgpu

import tickscope as ts
from tickscope.integrations.wgpu import Profiler, features

SHADER = """
@group(0) @binding(0) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(64)
fn stir(@builtin(global_invocation_id) id: vec3u) {
    var value = values[id.x];
    for (var step = 0; step < 500; step++) { value = sin(value) + 0.5; }
    values[id.x] = value;
}

@vertex
fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index & 1u) * 4.0 - 1.0, f32(index >> 1u) * 4.0 - 1.0, 0.0, 1.0);
}

@fragment
fn shade(@builtin(position) place: vec4f) -> @location(0) vec4f {
    return vec4f(fract(place.xy / 64.0), 0.5, 1.0);
}
"""
GROUPS = 128

adapter = wgpu.gpu.request_adapter_sync()
device = adapter.request_device_sync(required_features=features(adapter))
gpu = Profiler(device)

with ts.zone("compile pipelines"):
    module = device.create_shader_module(code=SHADER)
    stir = device.create_compute_pipeline(layout="auto", compute={"module": module})
    paint = device.create_render_pipeline(
        layout="auto",
        vertex={"module": module},
        fragment={"module": module, "targets": [{"format": "rgba8unorm"}]},
    )

values = device.create_buffer(size=4 * GROUPS * 64 * 4, usage="STORAGE|COPY_SRC")
entries = [{"binding": 0, "resource": {"buffer": values}}]
bindings = device.create_bind_group(layout=stir.get_bind_group_layout(0), entries=entries)
screen = device.create_texture(size=(256, 256, 1), format="rgba8unorm", usage="RENDER_ATTACHMENT")
target = {"view": screen.create_view(), "load_op": "clear", "store_op": "store"}

for _ in range(12):
    with ts.zone("record"):
        encoder = gpu.create_command_encoder(label="frame")
        with encoder.zone("simulate"):
            for label, groups in (("small job", GROUPS), ("large job", 4 * GROUPS)):
                job = encoder.begin_compute_pass(label=label)
                job.set_pipeline(stir)
                job.set_bind_group(0, bindings)
                job.dispatch_workgroups(groups)
                job.end()
        scene = encoder.begin_render_pass(label="scene", color_attachments=[target])
        scene.set_pipeline(paint)
        with scene.zone("background"):
            scene.draw(3)
        scene.end()
    with ts.zone("submit"):
        gpu.submit([encoder.finish()])
    gpu.end_frame()
    with ts.zone("wait"):
        device.queue.read_buffer(values, 0, 4)
    ts.frame()
