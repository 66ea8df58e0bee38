import { defineConfig } from "vitest/config";

const project = (name: string, include: string[], more = {}) => ({ extends: true, test: { name, include, ...more } });

export default defineConfig({
  test: {
    // Several suites fill the processor, the memory or the disk on purpose.
    fileParallelism: false,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    projects: [
      project("embedded", ["test/*.test.ts", "test/behaviour/*.test.ts"]),
      project("gateway", ["test/gateway/*.test.ts", "test/behaviour/*.test.ts"], { provide: { viaGateway: true } }),
      project("agent", ["test/agent/*.test.ts"]),
      project("postgres", ["test/agent/*.test.ts", "test/gateway/*.test.ts", "test/behaviour/*.test.ts"], {
        provide: { viaGateway: true },
        globalSetup: "test/support/postgres.ts",
      }),
      project("install", ["test/install/*.test.ts"], { testTimeout: 900_000 }),
    ],
  },
});
