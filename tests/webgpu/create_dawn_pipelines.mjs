// Creates each pipeline of a JSON file in Dawn, which compiles WGSL with Tint, and prints its error or null.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [packageDirectory, requestPath, start] = process.argv.slice(2);
const { create } = createRequire(import.meta.url)(packageDirectory);
// The instance must outlive the device.
globalThis.gpu = create(["backend=null"]);
const device = await (await globalThis.gpu.requestAdapter()).requestDevice();

for (const descriptor of JSON.parse(readFileSync(requestPath, "utf8")).slice(Number(start))) {
  device.pushErrorScope("validation");
  for (const stage of [descriptor.compute, descriptor.vertex, descriptor.fragment].filter(Boolean)) {
    stage.module = device.createShaderModule({ code: readFileSync(stage.module, "utf8") });
  }
  descriptor.layout = "auto";
  if (descriptor.compute) {
    device.createComputePipeline(descriptor);
  } else {
    device.createRenderPipeline(descriptor);
  }
  console.log(JSON.stringify((await device.popErrorScope())?.message ?? null));
}
device.destroy();
