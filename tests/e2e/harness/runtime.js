// Serves line RPC on the sockets that Berth's TypeScript runtime would. It is not that runtime.
const fs = require("fs");
const net = require("net");
const path = require("path");
const readline = require("readline");

const exported = {
  // Late, as a handler that awaits something is.
  hello: (input, caller) =>
    new Promise((done) => setTimeout(done, 50, { app: process.env.BERTH_APP_NAME, caller })),
  echo: (input) => input,
  env: (input) => process.env[input.name] ?? null,
  exit: (input) => process.exit(input.status),
  call: (input) =>
    new Promise((done) => {
      const socket = net.connect(input.socket);
      socket.write(JSON.stringify({ id: "1", export: "hello" }) + "\n");
      socket.on("error", (error) => done(error.code));
      socket.on("data", (line) => {
        socket.end();
        done(JSON.parse(line).result);
      });
    }),
};

async function answer(line, caller, socket) {
  let request;
  try {
    request = JSON.parse(line);
  } catch {
    return;
  }
  const result = await exported[request.export](request.input, caller);
  socket.write(JSON.stringify({ id: request.id, result }) + "\n");
}

async function serve(file, mode, caller) {
  const server = net.createServer((socket) =>
    readline
      .createInterface({ input: socket })
      .on("line", (line) => answer(line, caller, socket))
      .on("error", () => socket.destroy()),
  );
  fs.rmSync(file, { force: true });
  await new Promise((done) => server.listen(file, done));
  fs.chmodSync(file, mode);
}

const own = process.env.BERTH_RPC_SOCKET;
const peers = path.join(path.dirname(own), "peers");
const callers = fs.existsSync(peers) ? fs.readdirSync(peers) : [];
Promise.all([
  serve(own, 0o600, "host"),
  ...callers.map((name) => serve(`${peers}/${name}/rpc.sock`, 0o660, name)),
]).then(() => console.error(`"${process.env.BERTH_APP_NAME}" ready`));
