import { hash } from "node:crypto";
import { defaultImageTag } from "../../gateway/engine/docker/image.js";
import { build, hasImage } from "../../gateway/engine/docker/image-api.js";
import { engine } from "./fixtures.js";

/** Debian's packages stand in for a registry's images. `parts` is a stage that has them. */
const PARTS = `FROM ${defaultImageTag()} AS parts
USER root
RUN apt-get update && apt-get install -y --no-install-recommends busybox-static docker-registry musl \\
 && mkdir -p /small/bin /small/lib && cp /usr/bin/busybox /small/bin/ && cp -L /lib/ld-musl-* /small/lib/ \\
 && for tool in $(busybox --list); do [ -e /small/bin/$tool ] || ln -s busybox /small/bin/$tool; done
`;

/** As Alpine is: musl and BusyBox, with no glibc, bash or Python. */
export const MUSL = "FROM scratch\nCOPY --from=parts /small /\n";
/** Debian, with nothing of Fumehood's. */
export const GLIBC =
  "FROM parts\nRUN rm -r /.fumehood /workspace /etc/gitconfig /etc/pip.conf && /usr/sbin/userdel -r sandbox\n";

export async function built(dockerfile: string, tag = `fumehood-test:${hash("sha1", dockerfile)}`) {
  const files = [{ name: "Dockerfile", content: Buffer.from(dockerfile) }];
  if (!tag.startsWith("fumehood-test:") || !(await hasImage(engine, tag)))
    await build(engine, { tag, dockerfile: "Dockerfile", files, args: {} }, () => {});
  return tag;
}

export const imageOf = (steps: string, tag?: string) => built(PARTS + steps, tag);
