// The reference server listens on every interface. This keeps it to loopback, on a free port.
const net = require("net");
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`port ${this.address().port}`));
};
