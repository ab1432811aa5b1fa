import { utf8 } from "../bytes.js";

const maxFileName = 255;
const windowsDevice = /^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)/i;

/** What is hidden, passes for a command's option, or is read unasked because of its name. */
const activeName =
  /^[-.~$@+\p{Z}]|^(_[a-z]*rc|_viminfo|autorun(\.inf|\.sh)?|autoopen|desktop\.ini|folder\.htt|(eh)?thumbs\.db|ntuser\.(dat|ini|man|pol)|(microsoft\.\w+_)?profile\.ps1|(site|user)customize\.py)$/iu;
/** What a desktop follows when it shows the folder, or a program beside it loads. */
const activeExtension =
  /\.(lnk|pif|url|website|scf|[a-z]+-ms|(desk)?theme(pack)?|\{[-0-9a-f]+\}|desktop|directory|(web|inet|file)loc|dll|pth|local|(exe|dll)\.(config|manifest))$/iu;

/** Some file systems ignore invisible characters. */
const visible = (name: string): string => name.replace(/\p{Cf}/gu, "");

/** Turns any text into a plain file name that no shell, desktop or system acts on by itself. */
export function safeName(offered: string): string {
  let name = plainName(offered);
  if (activeName.test(visible(name))) name = plainName(`_${name}`);
  return activeExtension.test(visible(name)) ? name.replace(/\.(?=[^.]*$)/, "_") : name;
}

/** Turns any text into a name that is no path and cannot hide its extension. */
function plainName(offered: string): string {
  let name = offered.replace(/[/\\:*?"<>|\uFFFD\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, "_");
  if (windowsDevice.test(name)) name = `_${name}`;
  const [extension = ""] = /(?<=.)\.[^.]{1,31}$/.exec(name) ?? [];
  const stem = name.slice(0, name.length - extension.length);
  const { read } = utf8.encodeInto(stem, new Uint8Array(maxFileName - utf8.encode(extension).length));
  return (stem.slice(0, read) + extension).replace(/[. ]+$|^$/, "_");
}
