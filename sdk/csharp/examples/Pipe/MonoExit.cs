using System;
using System.Runtime.InteropServices;

namespace Culvert.Examples
{
    /// <summary>
    /// Ends a process without Mono's shutdown. That aborts the runtime's timer thread, which before Mono 6.12 can crash or hang a
    /// program that has just used timers (mono/mono#15418). <see cref="Environment.Exit"/> can hang too.
    /// </summary>
    internal static class MonoExit
    {
        /// <summary>Returns the status on any other runtime, and on Windows.</summary>
        public static int With(int status)
        {
            if (Type.GetType("Mono.Runtime") != null && !RuntimeInformation.IsOSPlatform(OSPlatform.Windows))
            {
                Exit(status);
            }
            return status;
        }

        [DllImport("libc", EntryPoint = "exit")]
        private static extern void Exit(int status);
    }
}
