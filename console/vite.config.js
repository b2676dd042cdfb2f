import { defineConfig } from "vite";

export default defineConfig({
  // Relative addresses work under any path prefix.
  base: "./",
  build: {
    outDir: "../src/abhed/access/server/static",
    emptyOutDir: true,
    modulePreload: false,
    license: { fileName: "licenses.txt" },
    // The server has browsers revalidate each file, so names can stay the same between builds.
    rolldownOptions: {
      output: { entryFileNames: "console.js", assetFileNames: "console[extname]" },
    },
  },
});
