import { utf8 } from "../bytes.js";

const maxFileName = 255;
const windowsDevice = /^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)/i;

/** Turns any text into a plain file name, which is no path and cannot hide its extension. */
export function safeName(offered: string): string {
  let name = offered.replace(/[/\\:*?"<>|\uFFFD\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, "_");
  if (windowsDevice.test(name)) name = `_${name}`;
  const [extension = ""] = /(?<=.)\.[^.]{1,31}$/.exec(name) ?? [];
  const stem = name.slice(0, name.length - extension.length);
  const { read } = utf8.encodeInto(stem, new Uint8Array(maxFileName - utf8.encode(extension).length));
  return (stem.slice(0, read) + extension).replace(/[. ]+$|^$/, "_");
}
