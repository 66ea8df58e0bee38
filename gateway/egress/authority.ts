import { createECDH, randomBytes, type webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import { withoutBrackets } from "../protocol/hosts.js";

type X509 = typeof import("@peculiar/x509");

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 24 * 60 * 60_000;
const NAME = "CN=Fumehood gateway";
const MAX_REMEMBERED = 1000;

/**
 * The CA that boxes trust for hosts with a secret. Its key is derived from a seed and stored nowhere, so a gateway
 * that restarts is still trusted by the programs that are running.
 */
export class Authority {
  private root?: ReturnType<typeof makeRoot>;
  private readonly identities = new Map<string, Promise<SecureContext>>();

  constructor(private readonly seed: () => Buffer) {}

  /** As PEM. */
  async certificate(): Promise<string> {
    return (await this.load()).certificate.toString("pem");
  }

  identityFor(host: string): Promise<SecureContext> {
    const key = `${host} ${Math.floor(Date.now() / DAY_MS)}`;
    if (this.identities.size > MAX_REMEMBERED) this.identities.clear();
    if (!this.identities.has(key)) this.identities.set(key, this.issue(withoutBrackets(host)));
    return this.identities.get(key) as Promise<SecureContext>;
  }

  private load(): ReturnType<typeof makeRoot> {
    this.root ??= makeRoot(this.seed());
    return this.root;
  }

  private async issue(host: string): Promise<SecureContext> {
    const { x509, keys } = await this.load();
    const own = await crypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
    const certificate = await x509.X509CertificateGenerator.create({
      ...{ ...validFor(7), subject: "O=Fumehood", issuer: NAME, publicKey: own.publicKey, signingKey: keys.privateKey },
      // Python checks for all of these.
      extensions: [
        new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? "ip" : "dns", value: host }]),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        await x509.AuthorityKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    const key = x509.PemConverter.encode(await crypto.subtle.exportKey("pkcs8", own.privateKey), "PRIVATE KEY");
    return createSecureContext({ key, cert: certificate.toString("pem") });
  }
}

/** It starts a day early, in case the engine's clock is behind. */
function validFor(days: number): {
  serialNumber: string;
  notBefore: Date;
  notAfter: Date;
  signingAlgorithm: typeof ALGORITHM;
} {
  const [notBefore, notAfter] = [new Date(Date.now() - DAY_MS), new Date(Date.now() + days * DAY_MS)];
  return { serialNumber: `01${randomBytes(15).toString("hex")}`, notBefore, notAfter, signingAlgorithm: ALGORITHM };
}

async function makeRoot(
  seed: Buffer,
): Promise<{ x509: X509; keys: webcrypto.CryptoKeyPair; certificate: InstanceType<X509["X509Certificate"]> }> {
  await import("reflect-metadata");
  const x509 = await import("@peculiar/x509");
  const keys = await keysFrom(seed);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...{ ...validFor(3650), name: NAME, keys },
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { x509, keys, certificate };
}

async function keysFrom(seed: Buffer): Promise<webcrypto.CryptoKeyPair> {
  const curve = createECDH("prime256v1");
  curve.setPrivateKey(seed);
  const point = curve.getPublicKey();
  const [x, y, d] = [point.subarray(1, 33), point.subarray(33), seed].map((bytes) => bytes.toString("base64url"));
  return {
    publicKey: await crypto.subtle.importKey("raw", point, ALGORITHM, true, ["verify"]),
    privateKey: await crypto.subtle.importKey("jwk", { kty: "EC", crv: "P-256", x, y, d }, ALGORITHM, false, ["sign"]),
  };
}
