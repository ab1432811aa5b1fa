export { CulvertError } from "../error.js";
export type { Progress } from "./progress.js";
export { Downloads, type FileOffer, type ReceivedFile, type ReceiveOptions } from "./receive.js";
export { sendFile, type SendFileOptions, type SendResult } from "./send.js";
export { fileLabel, maxFileSize } from "./wire.js";
