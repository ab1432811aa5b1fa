using System;
using System.Runtime.InteropServices;

namespace Culvert.Wire
{
    internal static class Spans
    {
        /// <summary>Debian's Mono lacks the indexer of a read-only span as .NET Standard declares it, and so its foreach too.</summary>
        public static T At<T>(this ReadOnlySpan<T> span, int index) => MemoryMarshal.GetReference(span.Slice(index, 1));
    }
}
