/** Annotations, which the server keeps in a file beside the trace. */

import { report, request } from "./api.js";
import { update } from "./state.js";

/** @import {Parameters} from "./api.js" */
/** @import {Annotation} from "./types.js" */

/**
 * @param {string} method
 * @param {Parameters} [parameters]
 */
function exchange(method, parameters) {
  return request("annotations", parameters, method).then(
    ({ annotations }) => update({ annotations }),
    report,
  );
}

export const loadAnnotations = () => exchange("GET");

/** @param {Annotation} annotation */
export const saveAnnotation = ({ id, start_ns, end_ns, text }) =>
  exchange("PUT", { id, start: start_ns, end: end_ns, text });

/** @param {Annotation} annotation */
export const deleteAnnotation = ({ id }) => exchange("DELETE", { id });
