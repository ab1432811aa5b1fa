using System;
using UnityEngine;

// Nothing in a scene refers to this assembly, so the linker would otherwise drop it.
[assembly: UnityEngine.Scripting.AlwaysLinkAssembly]

namespace Culvert.Unity
{
    /// <summary>The server's API key. It is never part of a project or of a build.</summary>
    public static class ApiKey
    {
        private const string Variable = "CULVERT_API_KEY";

#if UNITY_EDITOR
        /// <summary>The key that the inspector was given. It is among this user's editor preferences, apart for each project.</summary>
        public static string InEditor
        {
            get => UnityEditor.EditorPrefs.GetString(Preference, "");
            set => UnityEditor.EditorPrefs.SetString(Preference, value);
        }

        /// <summary>The inspector's key, or failing that the environment's.</summary>
        public static string? Current => InEditor != "" ? InEditor : Environment.GetEnvironmentVariable(Variable);

        // Unlike its path, a project's id is shared by the clones that play as other players.
        private static string Preference => $"Culvert.ApiKey.{UnityEditor.PlayerSettings.productGUID}";
#else
        /// <summary>The environment's key.</summary>
        public static string? Current => Environment.GetEnvironmentVariable(Variable);
#endif

        [RuntimeInitializeOnLoadMethod(RuntimeInitializeLoadType.BeforeSceneLoad)]
        private static void Register() => CulvertRuntime.Session.Issuer ??= new BrokerIssuer(() => Current);
    }
}
