"""Runs dispatches in wgpu without optional features. This is a separate process because wgpu can abort."""

import pickle
import sys

import wgpu

device = wgpu.gpu.request_adapter_sync().request_device_sync(required_features=[])
BUFFER_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_SRC


def run_dispatch(module, entry_point, contents, workgroups):
    stage = {"module": device.create_shader_module(code=module), "entry_point": entry_point}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    buffers = {key: device.create_buffer_with_data(data=data, usage=BUFFER_USAGE) for key, data in contents.items()}
    entries = [{"binding": binding, "resource": {"buffer": buffer}} for (_, binding), buffer in buffers.items()]
    encoder = device.create_command_encoder()
    compute_pass = encoder.begin_compute_pass()
    compute_pass.set_pipeline(pipeline)
    compute_pass.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    compute_pass.dispatch_workgroups(*workgroups)
    compute_pass.end()
    device.queue.submit([encoder.finish()])
    return {key: bytes(device.queue.read_buffer(buffer)) for key, buffer in buffers.items()}


pickle.dump([run_dispatch(*dispatch) for dispatch in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
