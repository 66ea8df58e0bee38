/** An image's variables that would be obeyed by the executor, or by the shell before it has its command. */
export const WITHHELD = [
  ...["NODE_OPTIONS", "NODE_DEBUG", "NODE_V8_COVERAGE", "NODE_ICU_DATA"],
  ...["LD_PRELOAD", "LD_AUDIT", "OPENSSL_CONF", "BASH_ENV", "POSIXLY_CORRECT"],
];
