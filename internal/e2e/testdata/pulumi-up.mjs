// Runs `pulumi up` on index.mjs, as an inline program, which needs no language host.
import { LocalWorkspace } from "@pulumi/pulumi/automation/index.js";

const stack = await LocalWorkspace.createOrSelectStack({
  projectName: "site",
  stackName: "lab",
  program: async () => { await import("./index.mjs"); },
});
await stack.up({ onOutput: (text) => process.stdout.write(text) });
