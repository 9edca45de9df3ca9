// Messages' payloads: a line of each in a table, and the rest on request.

import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { button } from "./controls.js";
import { tell } from "./dialog.js";
import { facts, literal, muted, small } from "./parts.js";

/**
 * @import { Message } from "../../api-types.js"
 * @import { View } from "../lib/dom.js"
 * @typedef {Pick<Message, "topic" | "payload" | "encoding" | "size" | "truncated">} Parcel
 */

const PREVIEW_CHARACTERS = 80;

/** @param {Parcel} message */
function textOf({ payload, encoding }) {
  if (encoding === "utf8") return payload;
  return Array.from(atob(payload), (byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
}

/** @param {Parcel} message */
export function payloadPreview(message) {
  if (!message.size) return muted("Empty");
  const characters = [...textOf(message)];
  return [
    message.encoding !== "utf8" && muted("Binary: "),
    literal(characters.slice(0, PREVIEW_CHARACTERS).join("")),
    characters.length > PREVIEW_CHARACTERS && muted("…"),
  ];
}

/**
 * @param {Parcel} message
 * @param {() => Record<string, View>} details
 */
export function viewButton(message, details) {
  const show = () =>
    tell("Message", [
      facts({ Topic: literal(message.topic), Size: bytes(message.size), ...details() }),
      message.size > 0 && h("pre", { dir: "ltr" }, textOf(message)),
      message.encoding !== "utf8" && small("This is not UTF-8, so it is shown in hexadecimal."),
      message.truncated && small("Only the start is shown."),
    ]);
  return button("View", show, { name: `View the message on ${message.topic}` });
}
