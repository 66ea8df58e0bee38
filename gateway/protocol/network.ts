/** Where the executor offers its proxy. It is above the ports that the kernel hands out. */
export const PROXY_PORT = 61_080;
/** The box's own names, which go round the proxy. */
export const LOCAL_NAMES = ["localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox"];
/** The only call that an executor may make. The body is what a client sent to its proxy, and the data is the answer. */
export const PROXY_CALL = "proxy";
